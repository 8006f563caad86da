"""One hypothesis on one stretch of data, and what can be checked of it before sampling."""
