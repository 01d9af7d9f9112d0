"""Questions and answers out of threads, and the memory that finds them again."""
