"""A whole cluster on loopback: real servers, the roles of Allot, and simulated GPU nodes."""
