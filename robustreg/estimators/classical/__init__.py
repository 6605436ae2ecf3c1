"""The usual competitors: M, MM and LTS; ridge, Liu and Kibria-Lukman; the lasso."""
