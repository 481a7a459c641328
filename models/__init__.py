"""Types only: messages, events, policies, contexts and the SQLAlchemy tables."""
