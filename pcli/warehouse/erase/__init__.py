"""`pc table erase`: removing rows from a staging table, with every copy that pc has made of them."""
