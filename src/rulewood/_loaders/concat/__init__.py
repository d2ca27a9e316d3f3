"""Joining transactions and saved indexes without their sources."""
