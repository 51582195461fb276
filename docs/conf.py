from importlib.metadata import version as installed_version

project = "scgev"
author = "The scgev developers"
copyright = author
version = release = installed_version("scgev")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
]
exclude_patterns = ["jupyter_execute", "_build", "**/.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
python_use_unqualified_type_names = True
napoleon_google_docstring = False
strip_signature_backslash = True  # lets attribute names end in an underscore
# As in scanpy, "Returns" is prose that lists the slots written.
napoleon_custom_sections = ["Returns", ("Attributes", "params_style")]

myst_enable_extensions = ["colon_fence", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
copybutton_exclude = ".linenos, .gp, .go"

html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"navbar_persistent": []}  # or the search field shows twice
html_static_path = ["_static"]
html_css_files = ["custom.css"]
