"""The database: tables, migrations and durable work."""
