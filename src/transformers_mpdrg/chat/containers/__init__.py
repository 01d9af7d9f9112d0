"""The kinds of file that hold records, whatever the platform: CSV, workbooks and web pages."""
