"""HTML reports and plots. Only this package imports matplotlib."""
