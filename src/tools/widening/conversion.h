// Gives a value the type that its column has after a widening.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

class Conversion
{
public:
    void prepare(const FormData_pg_attribute *from, const FormData_pg_attribute *to)
    {
        if (from->atttypid == to->atttypid && from->atttypmod == to->atttypmod)
            way_ = Way::none;
        else if (from->atttypid == INT2OID && to->atttypid == INT8OID)
            way_ = Way::from_smallint;
        else if (from->atttypid == INT4OID && to->atttypid == INT8OID)
            way_ = Way::from_integer;
        else {
            way_ = Way::through_text;
            typmod_ = to->atttypmod;
            Oid function = InvalidOid;
            bool is_varlena = false;
            getTypeOutputInfo(from->atttypid, &function, &is_varlena);
            fmgr_info(function, &output_);
            getTypeInputInfo(to->atttypid, &function, &input_parameter_);
            fmgr_info(function, &input_);
        }
    }

    Datum apply(Datum value)
    {
        switch (way_) {
        case Way::from_smallint:
            return Int64GetDatum(DatumGetInt16(value));
        case Way::from_integer:
            return Int64GetDatum(DatumGetInt32(value));
        case Way::through_text:
            return InputFunctionCall(&input_, OutputFunctionCall(&output_, value), input_parameter_,
                                     typmod_);
        case Way::none:
            break;
        }
        return value;
    }

private:
    enum class Way : uint8 { none, from_smallint, from_integer, through_text };

    Way way_;
    FmgrInfo output_;
    FmgrInfo input_;
    Oid input_parameter_;
    int32 typmod_;
};

} // namespace snowflake
