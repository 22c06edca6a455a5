"""The paper's finite-time bounds."""
