"""What a handler's author imports: the registry, the contexts, staged files and error mapping."""
