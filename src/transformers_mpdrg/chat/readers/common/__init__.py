"""What several readers share: fields, markup, dates, clocks and bridges."""
