from tables_support import pair as pair
from tables_support import table as table
