"""Times Onefold against its peers."""
