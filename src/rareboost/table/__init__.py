"""Any frame or array as typed columns, with its schema, target and data warnings."""
