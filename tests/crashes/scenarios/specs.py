from soda_state.commands import CommentOnSpec, CreateSpec, UpdateSpec


def create(soda, repo):
    return CreateSpec("Auth", "Log in by OAuth", "api")


def update(soda, repo):
    return UpdateSpec(soda.call(CreateSpec("Auth")).id, title="Tokens", archived=True)


def comment(soda, repo):
    return CommentOnSpec(soda.call(CreateSpec("Auth")).id, "Which grant?")


SCENARIOS = {"spec.create": create, "spec.update": update, "spec.comment": comment}
