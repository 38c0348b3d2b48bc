from callboard.projects.flux import install_names

install_names()
