"""A stand-in for GitHub Enterprise Server, held to GitHub's description, with git behind it."""

import json
import os
import subprocess
from email.parser import BytesHeaderParser
from urllib.parse import urlencode

from tests.publishing.openapi import Operation

TOKEN = "a-token-for-the-stand-in"
NAME = "Team/demo"
_PAGE_SIZE = 2


class GitHub:
    """Tests fill its lists. It has a method for each operation, by the id that GitHub gives it."""

    def __init__(self, folder):
        self._folder, self.url = folder, None
        self.issues, self.pulls, self.reviews, self.comments = [], [], [], []
        self.statuses, self.check_runs, self.permissions = {}, {}, {}
        self.forbidden, self.called, self.faults = set(), [], []

    def __call__(self, request):
        if ".git/" in request.path:
            return self._git(request)
        if request.path in ("/api/v1/version", "/api/v3/meta"):
            self.faults += filter(None, [request.headers["Authorization"]])
            headers = {"X-GitHub-Enterprise-Version": "3.19.0"} if "v3" in request.path else {}
            return 404 if not headers else 401, headers, {"message": "Must authenticate"}
        try:
            return self._rest(request)
        except Exception as fault:
            self.faults.append(fault)
            return 400, {}, {"message": repr(fault)}

    def _rest(self, request):
        assert request.headers["Accept"] == "application/vnd.github+json"
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        path, body = request.path.removeprefix("/api/v3"), json.loads(request.body or "{}")
        operation = Operation(request.method, path, request.query, body)
        self.called.append(operation)
        if operation.id in self.forbidden:
            return 403, {}, {"message": "Resource not accessible by personal access token"}
        method = getattr(self, operation.id.replace("/", "_").replace("-", "_"))
        if (facts := method({**operation.arguments, **request.query, **body})) is None:
            return 404, {}, operation.answer(404, {"message": "Not Found"})
        status, headers = 201 if request.method == "POST" else 200, {}
        if "per_page" in request.query:
            facts, headers = self._page(request, facts)
        return status, headers, operation.answer(status, facts)

    def _page(self, request, facts):
        ((key, items),) = facts.items() if isinstance(facts, dict) else [(None, facts)]
        number, headers = int(request.query.get("page", 1)), {}
        if items[number * _PAGE_SIZE :]:
            query = urlencode({**request.query, "page": number + 1})
            headers["Link"] = f'<{self.url}/api/v3/repositories/1/list?{query}>; rel="next"'
        page = items[(number - 1) * _PAGE_SIZE :][:_PAGE_SIZE]
        return {key: page} if key else page, headers

    def _git(self, request):
        env = {
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "somebody",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": "/origin.git/" + request.path.partition(".git/")[2],
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
        }
        argv, env = ["git", "http-backend"], os.environ | env
        done = subprocess.run(argv, input=request.body, env=env, capture_output=True)
        headers, _, body = done.stdout.partition(b"\r\n\r\n")
        return 200, dict(BytesHeaderParser().parsebytes(headers)), body

    def repos_get(self, given):
        return {"full_name": NAME, "html_url": f"{self.url}/{NAME}"}

    def issues_list_for_repo(self, given):
        return self.issues if given["state"] == "open" else []

    def pulls_list(self, given):
        wanted = (given["head"], given["base"])
        return [one for one in self.pulls if (one["head"]["label"], one["base"]["ref"]) == wanted]

    def pulls_create(self, given):
        number, repo = len(self.pulls) + 100, self.repos_get(given)
        pull = {"number": number, "state": "open", "html_url": f"{repo['html_url']}/pull/{number}"}
        for end in ("head", "base"):
            pull[end] = {"label": f"Team:{given[end]}", "ref": given[end], "repo": repo}
        self.pulls.append(pull | {"title": given["title"], "body": given["body"]})
        return self.pulls[-1]

    def pulls_update(self, given):
        pull = self.pulls[int(given["pull_number"]) - 100]
        pull["body"] = given["body"]
        return pull

    def pulls_list_reviews(self, given):
        return self.reviews

    def pulls_list_review_comments(self, given):
        return self.comments

    def repos_get_combined_status_for_ref(self, given):
        return {"statuses": self.statuses.get(given["ref"], [])}

    def checks_list_for_ref(self, given):
        return {"check_runs": self.check_runs.get(given["ref"], [])}

    def repos_get_collaborator_permission_level(self, given):
        permission = self.permissions.get(given["username"])
        return permission and {"permission": permission}
