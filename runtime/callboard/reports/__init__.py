"""The shared parts of the HTML reports: a self-contained page, its styles, and inline SVG plots."""
