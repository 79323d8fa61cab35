"""The paper exchange: what becomes of an order once it is sent."""
