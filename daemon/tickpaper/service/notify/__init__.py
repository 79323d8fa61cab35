"""Messages to Telegram, Discord, mail and the like. docs/monitoring.md says what is promised."""
