"""One reader for each kind of source. Each gives the cells of the declared fields, in batches."""
