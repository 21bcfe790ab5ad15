from tables_support import table as table
