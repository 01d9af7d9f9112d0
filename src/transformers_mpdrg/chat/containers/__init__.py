"""From a path to records, whatever the platform: folders and archives, JSON, CSV, workbooks and web pages."""
