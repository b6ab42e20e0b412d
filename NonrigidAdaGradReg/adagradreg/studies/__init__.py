"""Work built on whole registrations."""
