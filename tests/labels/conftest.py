from audit_support import audit as audit
from audit_support import results as results
from labels_support import codes as codes
from labels_support import compare as compare
from labels_support import label as label
from labels_support import world as world
