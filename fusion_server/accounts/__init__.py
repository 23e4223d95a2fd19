"""Who may use the server: users, API keys, their sessions, and single sign-on."""
