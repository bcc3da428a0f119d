"""The dashboard's pages. They are routes outside the API's prefix, and call the same `Project`."""
