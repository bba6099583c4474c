"""What people read: tables, plots, overlays and the HTML report."""
