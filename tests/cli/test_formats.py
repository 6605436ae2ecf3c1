"""Files of Stata, SPSS, SAS, R and Parquet."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustreg as rr
from robustreg.reading import read_table

DOSES = {1: "low", 2: "medium", 3: "high"}
CODED = pd.DataFrame({"dose": [3, 1, 2, 1, np.nan], "age": [0, 41, 99, 35, 50.5]})


def assert_labels_are_read(path):
    found = read_table(path)
    assert list(found.dose.cat.categories) == list(DOSES.values())
    assert found.dose.cat.codes.tolist() == [2, 0, 1, 0, -1]
    assert found.age.tolist() == CODED.age.tolist() and list(found.index) == [1, 2, 3, 4, 5]
    assert "'age' keeps its codes" in found.attrs["notes"][-1]
    assert read_table(path, missing=["99", "high"]).isna().sum().tolist() == [2, 1]


def test_stata(tmp_path):
    labels = {"dose": DOSES, "age": {99: "refused"}}
    CODED.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert_labels_are_read(tmp_path / "a.dta")


def test_spss_and_its_declared_missing_codes(tmp_path):
    write = pytest.importorskip("pyreadstat").write_sav
    labels = {"dose": DOSES | {9: "unknown"}, "age": {99: "refused"}}
    options = {"variable_value_labels": labels, "missing_ranges": {"dose": [9]}}
    write(CODED.fillna(9), str(tmp_path / "a.SAV"), **options)
    assert_labels_are_read(tmp_path / "a.SAV")


def test_sas_transport(tmp_path):
    pytest.importorskip("pyreadstat").write_xport(CODED, str(tmp_path / "a.xpt"))
    np.testing.assert_array_equal(read_table(tmp_path / "a.xpt"), CODED)


def test_parquet_keeps_its_factors_and_row_names(tmp_path, table):
    pytest.importorskip("pyarrow")
    table = table.astype({"city": "category"}).rename(index="r{}".format)
    table.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.parquet"), table)


@pytest.mark.r
def test_r_files_give_the_fit_of_lm(tmp_path):
    pytest.importorskip("rdata")
    code = """
        d <- transform(airquality, Month=factor(Month, 9:5, month.abb[9:5]), Hot=Temp > 80,
                       Date=as.Date('1973-05-01') + 0:152, Half=ifelse(Day > 15, 'late', 'early'))
        d$Month[7] <- d$Hot[8] <- d$Half[9] <- NA; rownames(d) <- paste('day', 1:153)
        cat(sprintf('%.15g', coef(lm(Ozone ~ Month + Hot + Date + Half + Solar.R, d))))
        k <- 3; save(k, d, cars, file='a.RData'); saveRDS(k, 'k.rds')
        class(d) <- c('tbl_df', 'tbl', 'data.frame'); saveRDS(d, 'a.rds')
    """
    expected = subprocess.check_output(["Rscript", "-e", code], cwd=tmp_path).split()
    for name in ("a.rds", "a.RData"):
        data = read_table(tmp_path / name)
        result = rr.fit("Ozone ~ Month + Hot + Date + Half + Solar.R", data, "ols")
        assert_allclose(result.params, np.float64(expected), 1e-8)
        assert result.dropped[0] == "day 5"
    assert list(read_table(tmp_path / "a.RData", sheet="cars")) == ["speed", "dist"]
    with pytest.raises(ValueError, match="holds no data frame"):
        read_table(tmp_path / "k.rds")


@pytest.mark.r
def test_labelled_vectors_matrices_and_times_in_r_files(tmp_path):
    pytest.importorskip("rdata")
    code = """
        labelled <- function(x, ..., first=NULL)
            structure(x, ..., class=c(first, 'haven_labelled', 'vctrs_vctr', typeof(x)))
        spss <- function(...) labelled(..., first='haven_labelled_spss')
        d <- list(
            dose=spss(c(3, 1, 2, 1, 9), labels=c(high=3, low=1, medium=2, unknown=9), na_values=9),
            age=labelled(c(0, 41, 99, 35, 50.5), labels=c(refused=99)),
            sex=labelled(c(2L, 1L, NA, 1L, 2L), labels=c(male=1L, female=2L)),
            pay=spss(c(10, -1, 30, -8, 50), na_range=c(-Inf, -1)),
            site=spss(c('2', '1', '9', '1', NA), labels=c(east='1', west='2'), na_values='9'),
            z=scale(1:5), m=cbind(1:5, c(6:9, NA)),
            day=as.Date('2024-01-05') + c(0:3, NA), at=as.POSIXct('2024-01-05', 'UTC') + 3600 * 0:4)
        save <- function(d, f) saveRDS(structure(d, class='data.frame', row.names=c(NA, -5L)), f)
        save(d[1:2], 'a.rds'); save(d, 'b.rds')
    """
    subprocess.run(["Rscript", "-e", code], cwd=tmp_path, check=True)
    assert_labels_are_read(tmp_path / "a.rds")
    found = read_table(tmp_path / "b.rds")
    assert list(found.sex.cat.categories) == ["male", "female"]
    assert found.sex.cat.codes.tolist() == [1, 0, -1, 0, 1]
    assert found.site.cat.codes.tolist() == [1, 0, -1, 0, -1]
    np.testing.assert_array_equal(found.pay, [10, np.nan, 30, np.nan, 50])
    assert_allclose(found.z, np.arange(-2, 3) / 2.5**0.5)
    assert found["m.1"].sum() == 15 and found["m.2"].dropna().tolist() == [6, 7, 8, 9]
    assert found.day[2] == pd.Timestamp("2024-01-06") and found.day.isna().sum() == 1
    assert found["at"][3] == pd.Timestamp("2024-01-05 02:00")


@pytest.mark.parametrize("catalogue", ["a.sas7bcat", "formats.sas7bcat"])
def test_a_sas_catalogue_beside_the_file(tmp_path, monkeypatch, catalogue):
    """Only SAS writes these files, so the libraries' answers are stood in for."""

    def described(path, catalog_file, **_):
        assert catalog_file == str(tmp_path / catalogue)
        labels = {"dose": DOSES, "age": {99: "refused"}}
        return None, SimpleNamespace(variable_value_labels=labels)

    monkeypatch.setattr(pytest.importorskip("pyreadstat"), "read_sas7bdat", described)
    monkeypatch.setattr(pd, "read_sas", lambda *_, **__: CODED.copy())
    (path := tmp_path / "a.sas7bdat").touch()
    np.testing.assert_array_equal(read_table(path), CODED)
    (tmp_path / catalogue).touch()
    assert_labels_are_read(path)


@pytest.mark.parametrize("ending", ["dta", "sav", "sas7bdat", "xpt", "rds", "RData", "parquet"])
def test_a_damaged_file_is_named(tmp_path, ending):
    (path := tmp_path / f"a.{ending}").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=rf"Cannot read .*a\.{ending}: (it is not|.*install)"):
        read_table(path)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    (tmp_path / "a.rds").touch()
    with pytest.raises(ValueError, match=r"robustreg\[files\]"):
        read_table(tmp_path / "a.rds")
