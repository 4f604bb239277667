"""The Python client. It needs no Django, and `connection` needs only the standard library."""
