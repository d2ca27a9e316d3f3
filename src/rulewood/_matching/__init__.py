"""Applying rules to transactions: matches and recommendations."""
