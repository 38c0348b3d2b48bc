"""What the HTML reports share: one self-contained page, its styles, and plots as inline SVG."""
