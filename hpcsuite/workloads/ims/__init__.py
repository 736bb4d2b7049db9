"""Ion detection in LC/IMS/MS runs."""
