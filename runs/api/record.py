"""The API's calls for the record."""
