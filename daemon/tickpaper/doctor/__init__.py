"""Tests an exchange against what tickpaper assumes of it."""
