title: Matching, targeted learning and DeepMatch
author: the deepmatch-lite authors
copyright: "2027"
only_build_toc_files: true
execute:
  execute_notebooks: "off"  # papermill has run them
repository:
  # Where Binder finds the book. REPOSITORY_URL overrides it.
  url: https://github.com/deepmatch-lite/deepmatch-lite
  branch: main
  path_to_book: ""
launch_buttons:
  binderhub_url: https://mybinder.org
  notebook_interface: jupyterlab
latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: deepmatch-lite.tex
bibtex_bibfiles:
  - references.bib
parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]
sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    default_role: code
    latex_elements: {papersize: a4paper, extraclassoptions: "oneside,openany"}
    latex_use_xindy: false
    myst_heading_anchors: 3
    napoleon_google_docstring: false
    napoleon_use_ivar: true
    napoleon_use_param: false
    napoleon_use_rtype: false
    nb_render_markdown_format: myst
    nb_merge_streams: true
    # Docstrings name other libraries' types, and an offline build has no index of those.
    nitpick_ignore_regex: [["py:(class|obj)", ".*"]]
