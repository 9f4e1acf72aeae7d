"""All that knows of Dask. Nothing here imports it until it is used."""
