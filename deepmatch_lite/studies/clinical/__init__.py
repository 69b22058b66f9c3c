"""The paper's three studies of hospital stays."""
