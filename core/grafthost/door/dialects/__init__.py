"""The model APIs that the door speaks, each as a translation to and from OpenAI's chat form.

LiteLLM has such translations, but they would have to run in the Router's process, they make up ids
that a replay could not repeat, and they pass on or silently drop what the door must refuse.
"""
