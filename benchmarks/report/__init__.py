"""Results, and the Markdown, JSON and SVG made from them."""
