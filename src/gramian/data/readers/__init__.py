"""Files as tables: delimited text, Parquet, xlsx and svmlight."""
