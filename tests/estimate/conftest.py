from labels_support import codes as codes
from labels_support import compare as compare
from labels_support import label as label
from labels_support import world as world
