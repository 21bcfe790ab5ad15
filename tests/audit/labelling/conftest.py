from web.conftest import served as served  # TRANSITIONAL
