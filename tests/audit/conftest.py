from audit_support import audit as audit
from audit_support import results as results
