"""The API's calls for comments on steps."""
