"""The whole story on local repos."""
