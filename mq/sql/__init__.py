"""The queue in a SQL database. Job modules take a link or the database, and only `database` commits."""
