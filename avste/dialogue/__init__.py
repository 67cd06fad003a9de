"""Dialogue models behind one interface, and the codes that they get."""
