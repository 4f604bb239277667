"""Signing in by a link, without a browser."""


def sign_in_by_link(client, link):
    """Opens the link's page with an httpx2 client, and presses its button."""
    token = client.get(link).raise_for_status().cookies["agentui_csrf"]
    client.post(link, data={"csrfmiddlewaretoken": token})
    assert "agentui_session" in client.cookies
