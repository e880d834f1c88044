"""Gets interpreters and packages. Nothing here runs a package's code on the host."""
