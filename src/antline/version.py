"""This release's number. The build reads it here, as reading the build's metadata is slow."""

VERSION = "0.2.0"
