#include "sequence/keys/values.h"

#include "core/text.h"
#include "pg/catalog.h"
#include "sequence/keys/columns.h"

namespace snowflake
{
namespace
{

// No bigint has more digits than 19, so a longer limit is as good as this one.
constexpr int most_digits = 20;

Real nines(Real digits)
{
    return std::pow(Real{10}, std::clamp<Real>(digits, 0, most_digits)) - 1;
}

// Only PostgreSQL's own functions and operators are known by their names.
std::string_view builtin_name(Oid object, char *(*name_of)(Oid))
{
    return object < FirstNormalObjectId ? name_of(object) : "";
}

bool is_string(Oid type)
{
    return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

bool is_integer(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID;
}

bool is_number(Oid type)
{
    return is_integer(type) || type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID ||
           type == OIDOID;
}

Node *argument(const List *arguments, int index)
{
    return index < list_length(arguments) ? static_cast<Node *>(list_nth(arguments, index))
                                          : nullptr;
}

KeyValue constant_of(const Const &literal)
{
    if (literal.constisnull || !is_number(literal.consttype))
        return {};
    Oid output = InvalidOid;
    bool is_varlena = false;
    getTypeOutputInfo(literal.consttype, &output, &is_varlena);
    const Real value = strtold(OidOutputFunctionCall(output, literal.constvalue), nullptr);
    return std::isfinite(value) ? KeyValue{KeyValue::constant, 0, value} : KeyValue{};
}

// Null for anything but a string constant.
const char *string_of(Node *node)
{
    while (node != nullptr && IsA(node, RelabelType))
        node = reinterpret_cast<Node *>(castNode(RelabelType, node)->arg);
    if (node == nullptr || !IsA(node, Const) || castNode(Const, node)->constisnull)
        return nullptr;
    const Const *literal = castNode(Const, node);
    if (literal->consttype == UNKNOWNOID)
        return DatumGetCString(literal->constvalue);
    return is_string(literal->consttype) ? TextDatumGetCString(literal->constvalue) : nullptr;
}

// The characters that a part of a text takes beside the key, or 0 if there is no telling. A date
// is about as long as its picture.
int length_of(Node *node)
{
    check_stack_depth();
    if (const char *string = string_of(node))
        return pg_mbstrlen(string);
    if (IsA(node, OpExpr) && builtin_name(castNode(OpExpr, node)->opno, get_opname) == "||")
        return length_of(argument(castNode(OpExpr, node)->args, 0)) +
               length_of(argument(castNode(OpExpr, node)->args, 1));
    if (IsA(node, FuncExpr) &&
        builtin_name(castNode(FuncExpr, node)->funcid, get_func_name) == "to_char")
        return length_of(argument(castNode(FuncExpr, node)->args, 1));
    return 0;
}

// A picture of to_char() for a number.
struct Picture {
    int digits = 0; // before the point
    int others = 0;

    explicit Picture(std::string_view text)
    {
        bool is_quoted = false;
        bool is_fraction = false;
        bool has_room_for_sign = true;
        for (size_t at = 0; at < text.size(); at += pg_mblen(&text[at])) {
            const char c = static_cast<char>(pg_ascii_toupper(text[at]));
            if (c == '"') {
                is_quoted = !is_quoted;
            } else if (!is_quoted && pg_strncasecmp(&text[at], "FM", 2) == 0) {
                has_room_for_sign = false;
                ++at;
            } else if (!is_quoted && !is_fraction && (c == '0' || c == '9')) {
                ++digits;
            } else {
                is_fraction |= !is_quoted && (c == '.' || c == 'D' || c == 'V');
                ++others;
            }
        }
        others += has_room_for_sign ? 1 : 0;
    }
};

bool is_currval(const FuncExpr &call, Oid sequence)
{
    const Node *named = argument(call.args, 0);
    return call.funcid == F_CURRVAL && IsA(named, Const) &&
           DatumGetObjectId(reinterpret_cast<const Const *>(named)->constvalue) == sequence;
}

// Whether a condition only lists values, as `id = 5` and `id IN (1, 2) OR id IS NULL` do.
bool names_keys(Node *condition)
{
    check_stack_depth();
    if (IsA(condition, OpExpr))
        return builtin_name(castNode(OpExpr, condition)->opno, get_opname) == "=";
    if (!IsA(condition, BoolExpr))
        return IsA(condition, ScalarArrayOpExpr) || IsA(condition, NullTest);
    foreach_ptr(Node, part, castNode(BoolExpr, condition)->args) {
        if (!names_keys(part))
            return false;
    }
    return true;
}

KeyValue as_text(KeyValue value)
{
    value.kind = KeyValue::text;
    return value;
}

KeyValue scaled(KeyValue value, Real factor)
{
    value.scale *= factor;
    value.offset *= factor;
    const bool is_lost = !std::isfinite(value.scale) || !std::isfinite(value.offset) ||
                         (value.varies() && value.scale == 0);
    return is_lost ? KeyValue{} : value;
}

} // namespace

CountSpan KeyValue::between(Real low, Real high) const
{
    Assert(varies());
    const auto [first, last] = std::minmax(
        {(low * divisor - offset) / scale, ((high + 1) * divisor - 1 - offset) / scale});
    return {std::ceil(first), std::floor(last)};
}

CountSpan KeyValue::fitting(Real characters) const
{
    const Real digits = characters - prefix - suffix;
    return between(-nines(digits - 1), nines(digits));
}

Real type_limit(Oid type, int32 modifier)
{
    const Oid base = getBaseTypeAndTypmod(type, &modifier);
    const int32 size = modifier - VARHDRSZ;
    switch (base) {
    case INT2OID:
        return PG_INT16_MAX;
    case INT4OID:
        return PG_INT32_MAX;
    case INT8OID:
        return PG_INT64_MAX;
    case OIDOID:
        return PG_UINT32_MAX;
    case MONEYOID: // in cents
        return int64{PG_INT64_MAX / 100};
    case FLOAT4OID:
        return int64{1} << FLT_MANT_DIG;
    case FLOAT8OID:
        return int64{1} << DBL_MANT_DIG;
    case NUMERICOID: // the precision in the high half, and a signed scale in the low 11 bits
        return size < 0 ? unlimited : nines((size >> 16) - (((size & 0x7ff) ^ 1024) - 1024));
    case VARCHAROID:
    case BPCHAROID:
        return size < 0 ? unlimited : nines(size);
    default:
        return unlimited;
    }
}

void ColumnLimits::end_at(Real last, bool is_doubtful)
{
    last = std::max(last, window_.first - 1);
    Real &limit = jump_ && is_doubtful ? doubtful_ : nearest_;
    if (last < window_.last && (jump_ ? window_.last > position_ : last >= position_))
        limit = std::min(limit, last);
}

KeyValue ColumnLimits::read_default(Node *expression, Oid sequence, const KeyValue &drawn)
{
    sequence_ = sequence;
    const KeyValue value = read_generated(expression, InvalidAttrNumber, drawn);
    sequence_ = InvalidOid;
    return value;
}

KeyValue ColumnLimits::read_generated(Node *expression, AttrNumber number, const KeyValue &value)
{
    is_stored_ = true;
    const KeyValue result = read_expression(expression, number, value);
    is_stored_ = false;
    return result;
}

KeyValue ColumnLimits::read_expression(Node *expression, AttrNumber number, const KeyValue &value)
{
    column_ = number;
    input_ = value;
    return evaluate(expression);
}

void ColumnLimits::read_check(Node *condition, AttrNumber number, const KeyValue &value)
{
    column_ = number;
    input_ = value;
    end_at(judge(condition, false).last);
}

KeyValue ColumnLimits::convert(KeyValue value, Oid type, int32 modifier)
{
    const Oid base = getBaseTypeAndTypmod(type, &modifier);
    if (value.kind == KeyValue::constant && is_number(base))
        return {KeyValue::constant, 0, is_integer(base) ? std::round(value.offset) : value.offset};
    if (value.kind == KeyValue::length && is_number(base))
        return value;
    if (value.kind != KeyValue::number && value.kind != KeyValue::text)
        return {};

    const bool is_widened = jump_ && jump_->ignores_integers && is_integer(base);
    const Real highest = type_limit(is_widened ? INT8OID : base, modifier);
    if (is_string(base)) {
        value = as_text(value);
        if (modifier >= VARHDRSZ)
            end_at(value.fitting(modifier - VARHDRSZ).last, value.is_assumed);
    } else if (!is_number(base) && base != MONEYOID) {
        return {};
    } else if (value.prefix + value.suffix > 0) { // other digits, which make it another number
        end_at(value.fitting(std::ceil(std::log10(highest))).last, value.is_assumed);
        return {};
    } else {
        value.kind = KeyValue::number;
        const Real lowest = base == OIDOID ? 0 : is_integer(base) ? -highest - 1 : -highest;
        end_at(value.between(lowest, highest).last, value.is_assumed);
    }

    // A domain's check can convert to that same domain.
    for (; type != base && OidIsValid(type) && !is_in_domain_;
         type = GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type))) {
        ColumnLimits domain(position_, window_, jump_);
        domain.is_in_domain_ = true;
        foreach_ptr(const StoredCheck, check, checks_of(TypeRelationId, type))
            domain.read_check(check->condition, InvalidAttrNumber, value);
        end_at(domain.nearest());
        end_at(domain.doubtful(), true);
    }
    return value;
}

// Each step's result must fit that step's type, which covers casts and overflows alike.
KeyValue ColumnLimits::evaluate(Node *node)
{
    check_stack_depth();
    const KeyValue value = node != nullptr ? compute(node) : KeyValue{};
    if (value.kind == KeyValue::unknown ||
        (jump_ && (IsA(node, Var) || IsA(node, CoerceToDomainValue)))) // converted already
        return value;

    const Oid type = exprType(node);
    if (!minds_loss() && (type == FLOAT4OID || type == FLOAT8OID))
        return convert(value, NUMERICOID, -1);
    if (!minds_loss() && is_string(type) && exprTypmod(node) >= 0)
        return {};
    return convert(value, type, exprTypmod(node));
}

KeyValue ColumnLimits::compute(Node *node)
{
    const auto inner = [&](Expr *expression) {
        return evaluate(reinterpret_cast<Node *>(expression));
    };
    switch (nodeTag(node)) {
    case T_Const:
        return constant_of(*castNode(Const, node));
    case T_Var:
        return castNode(Var, node)->varattno == column_ ? input_ : KeyValue{};
    case T_CoerceToDomainValue:
        return input_;
    case T_RelabelType:
        return inner(castNode(RelabelType, node)->arg);
    case T_CoerceViaIO:
        return inner(castNode(CoerceViaIO, node)->arg);
    case T_CoerceToDomain:
        return inner(castNode(CoerceToDomain, node)->arg);
    case T_CollateExpr:
        return inner(castNode(CollateExpr, node)->arg);
    case T_NamedArgExpr:
        return inner(castNode(NamedArgExpr, node)->arg);
    case T_CaseExpr:
        return choose(*castNode(CaseExpr, node));
    case T_CoalesceExpr:
        return first_varying(castNode(CoalesceExpr, node)->args);
    case T_OpExpr:
        return operate(*castNode(OpExpr, node));
    case T_FuncExpr: {
        const FuncExpr &function = *castNode(FuncExpr, node);
        if (OidIsValid(sequence_) &&
            (is_draw(function, sequence_) || is_currval(function, sequence_)))
            return input_;
        const bool is_cast = function.funcformat == COERCE_EXPLICIT_CAST ||
                             function.funcformat == COERCE_IMPLICIT_CAST;
        return is_cast ? evaluate(argument(function.args, 0))
                       : call(function.funcid, function.args, function.funcresulttype);
    }
    default:
        return {};
    }
}

KeyValue ColumnLimits::first_varying(const List *expressions)
{
    KeyValue found;
    foreach_ptr(Node, expression, expressions) {
        if (const KeyValue value = evaluate(expression); value.varies() && !found.varies())
            found = value;
    }
    return found;
}

// The conditions may keep large values from a branch.
KeyValue ColumnLimits::choose(const CaseExpr &choice)
{
    List *results = NIL;
    foreach_ptr(const CaseWhen, branch, choice.args)
        results = lappend(results, branch->result);
    const bool was_assumed = std::exchange(input_.is_assumed, true);
    const KeyValue value = first_varying(lappend(results, choice.defresult));
    input_.is_assumed = was_assumed;
    return value;
}

// The parts from the `first`th on.
KeyValue ColumnLimits::concatenate(const List *parts, int first)
{
    KeyValue found;
    int before = 0;
    for (int index = first; index < list_length(parts); ++index) {
        const KeyValue value = evaluate(argument(parts, index));
        if (value.varies() && !found.varies())
            found = as_text(value);
        else
            (found.varies() ? found.suffix : before) += length_of(argument(parts, index));
    }
    found.prefix += before;
    return found;
}

KeyValue ColumnLimits::call(Oid function, const List *arguments, Oid type)
{
    const std::string_view name = builtin_name(function, get_func_name);
    if (name == "concat")
        return concatenate(arguments, 0);
    if (const char *format = name == "format" ? string_of(argument(arguments, 0)) : nullptr) {
        KeyValue value = concatenate(arguments, 1);
        value.prefix += std::max(pg_mbstrlen(format) - 2 * (list_length(arguments) - 1), 0);
        return value;
    }

    const bool is_known =
        is_one_of(name, {"length", "char_length", "character_length", "octet_length", "to_char",
                         "lpad", "rpad", "left", "right", "substr", "substring"});
    if (!is_known)
        return call_unknown(function, arguments, type);

    KeyValue value = evaluate(argument(arguments, 0));
    if (!value.varies()) {
        if (const KeyValue size = evaluate(argument(arguments, 1));
            is_stored_ && is_one_of(name, {"lpad", "rpad"}) && size.kind == KeyValue::constant &&
            run(argument(arguments, 0)).longest_text > size.offset)
            end_at(position_, true);
        return {};
    }
    if (!is_string(type)) {
        value.kind = KeyValue::length;
        return value;
    }
    if (!minds_loss())
        return {};
    if (name == "to_char") {
        const char *text = string_of(argument(arguments, 1));
        const Picture picture(text != nullptr ? text : "");
        if (picture.digits == 0)
            return {};
        end_at(value.between(-nines(picture.digits), nines(picture.digits)).last, value.is_assumed);
        value.prefix = picture.others;
        return as_text(value);
    }

    const bool is_substring = name.substr(0, 3) == "sub";
    const KeyValue size = evaluate(argument(arguments, is_substring ? 2 : 1));
    if (size.kind != KeyValue::constant || size.offset <= 0)
        return value;
    if (name == "right") // cuts off the prefix first, which is there as padding
        value.prefix = 0;
    // A generated column may well be meant to hold a part of the key.
    const bool is_part = !OidIsValid(sequence_) && !is_one_of(name, {"lpad", "rpad"});
    const Real last = value.fitting(size.offset).last;
    end_at(last, value.is_assumed || is_part);
    return jump_ && last <= position_ ? KeyValue{} : value;
}

// Such a function is taken to keep the size of a number that it makes from a number, or of a text
// that it makes from a text. That is too little to go by for a jump.
KeyValue ColumnLimits::call_unknown(Oid function, const List *arguments, Oid type)
{
    const KeyValue value = first_varying(arguments);
    if (jump_ && !is_one_of(builtin_name(function, get_func_name),
                            {"abs", "btrim", "ceil", "floor", "lower", "round", "upper"})) {
        if (value.varies() && function >= FirstNormalObjectId &&
            !is_own_object(ProcedureRelationId, function))
            end_at(position_, true);
        return {};
    }
    return (value.kind == KeyValue::text) == is_string(type) ? value : KeyValue{};
}

KeyValue ColumnLimits::operate(const OpExpr &operation)
{
    const std::string_view name = builtin_name(operation.opno, get_opname);
    if (name == "||")
        return concatenate(operation.args, 0);
    KeyValue left = evaluate(argument(operation.args, 0));
    if (list_length(operation.args) == 1)
        return name == "-" ? scaled(left, -1) : left;
    KeyValue right = evaluate(argument(operation.args, 1));
    if (left.kind > KeyValue::number || right.kind > KeyValue::number)
        return {};

    if (name == "-")
        right = scaled(right, -1);
    if (right.varies() && is_one_of(name, {"+", "-", "*", "|"}))
        std::swap(left, right);
    // An operand that cannot be known, such as a server's number, is taken to be small.
    if (right.kind != KeyValue::constant) {
        left.is_assumed |= name != "+";
        return left.varies() && (!jump_ || is_one_of(name, {"+", "-"})) ? left : KeyValue{};
    }

    if (is_one_of(name, {"+", "-", "|"})) {
        left.offset += right.offset * left.divisor;
        return left;
    }
    if (name == "*")
        return scaled(left, right.offset);
    if (name == "<<")
        return scaled(left, std::exp2(right.offset));
    if (name == "/" && right.offset > 0) {
        if (left.varies())
            left.divisor *= right.offset;
        else
            left.offset /= right.offset;
        return left;
    }
    if (name == "^" && left.kind == KeyValue::constant)
        return scaled({KeyValue::constant, 0, 1}, std::pow(left.offset, right.offset));
    if (name == "%" && left.varies()) {
        // Up to here it changes nothing, and in a check nobody minds that it wraps round.
        if (!OidIsValid(sequence_) || jump_)
            return {};
        end_at(left.between(1 - std::abs(right.offset), std::abs(right.offset) - 1).last);
        return left;
    }
    return {};
}

// Whether the next ID reaches the column as it is.
bool ColumnLimits::can_run() const
{
    return jump_ && jump_->may_run && !OidIsValid(sequence_) &&
           input_ == KeyValue{KeyValue::number, 1} && !input_.is_assumed &&
           window_.holds(position_ + 1) && !IsInParallelMode();
}

Trial ColumnLimits::run(Node *expression) const
{
    return can_run() ? Trial::of(expression, column_, static_cast<int64>(position_ + 1)) : Trial{};
}

void ColumnLimits::try_out(Node *expression, bool is_narrow)
{
    const Trial trial = run(expression);
    if (trial.has_failed)
        end_at(position_);
    else if (!trial.has_run && is_narrow && can_run() && hides_key(expression, this))
        end_at(position_, true);
}

// Whether the key's size may matter to an expression in a way that is not worked out.
bool ColumnLimits::hides_key(Node *node, void *context)
{
    const auto *limits = static_cast<ColumnLimits *>(context);
    if (node == nullptr || IsA(node, NullTest) || IsA(node, DistinctExpr) ||
        (IsA(node, FuncExpr) && (castNode(FuncExpr, node)->funcid == F_NUM_NONNULLS ||
                                 castNode(FuncExpr, node)->funcid == F_NUM_NULLS)))
        return false;
    if (is_wide_key(node, limits->column_))
        return true;
    if (const Oid type = IsA(node, List) ? InvalidOid : exprType(node);
        type == BOOLOID || type == INT2OID || type == INT4OID) {
        if (const Trial trial = limits->run(node); trial.has_run)
            return trial.has_failed || trial.falses == Trial::keys;
    }

    // A key may be compared with another column.
    const bool is_list = IsA(node, ScalarArrayOpExpr);
    if (!is_list && !IsA(node, OpExpr))
        return expression_tree_walker(node, tree_callback(hides_key), context);
    const Oid opno =
        is_list ? castNode(ScalarArrayOpExpr, node)->opno : castNode(OpExpr, node)->opno;
    const bool compares =
        is_one_of(builtin_name(opno, get_opname), {"<", "<=", ">", ">=", "=", "<>"});
    foreach_ptr(Node, operand,
                is_list ? castNode(ScalarArrayOpExpr, node)->args : castNode(OpExpr, node)->args) {
        if (!(compares && ColumnLimits(*limits).evaluate(operand).varies()) &&
            hides_key(operand, context))
            return true;
    }
    return false;
}

// A trial says whether a condition holds now, and reasoning says where its limit lies.
ColumnLimits::Truth ColumnLimits::judge(Node *condition, bool is_negated)
{
    check_stack_depth();
    if (is_in_trial_ || !can_run())
        return reason(condition, is_negated);

    const Trial trial = run(condition);
    is_in_trial_ = trial.has_run;
    const Truth truth = reason(condition, is_negated);
    is_in_trial_ = false;
    if (!trial.has_run) {
        if (!IsA(condition, BoolExpr) && hides_key(condition, this))
            end_at(position_, true);
        return truth;
    }
    // A reference may be meant for particular keys, and then refuses any new one.
    const bool is_refused = (is_negated ? trial.trues : trial.falses) >= Trial::keys / 2 &&
                            !(jump_ && jump_->is_reference && names_keys(condition));
    // A range that lies ahead is that of a table which is yet to become a partition.
    if (trial.has_failed || (is_refused && truth.holds))
        return {false, std::min(truth.last, position_)};
    return truth;
}

ColumnLimits::Truth ColumnLimits::reason(Node *condition, bool is_negated)
{
    if (IsA(condition, OpExpr))
        return compare(*castNode(OpExpr, condition), is_negated);
    if (IsA(condition, NullTest)) {
        const NullTest &test = *castNode(NullTest, condition);
        return {!evaluate(reinterpret_cast<Node *>(test.arg)).varies() ||
                (test.nulltesttype == IS_NULL) == is_negated};
    }
    if (!IsA(condition, BoolExpr)) {
        evaluate(condition); // for the casts in it
        return {};
    }

    const BoolExpr &logic = *castNode(BoolExpr, condition);
    if (logic.boolop == NOT_EXPR)
        return judge(argument(logic.args, 0), !is_negated);
    Truth all;
    Truth any{false, -unlimited};
    Real passed = -unlimited; // the highest limit that a jump leaves behind
    foreach_ptr(Node, part, logic.args) {
        const Truth truth = judge(part, is_negated);
        all = {all.holds && truth.holds, std::min(all.last, truth.last)};
        if (truth.holds)
            any = {true, std::max(any.last, truth.last)};
        else if (jump_ && truth.last <= position_)
            passed = std::max(passed, truth.last);
    }
    if ((logic.boolop == OR_EXPR) == is_negated)
        return all;
    return any.holds ? any : Truth{false, std::max(all.last, passed)};
}

ColumnLimits::Truth ColumnLimits::compare(const OpExpr &comparison, bool is_negated)
{
    const std::string_view name = builtin_name(comparison.opno, get_opname);
    if (!is_one_of(name, {"<", "<=", ">", ">=", "="}) || (name == "=" && is_negated)) {
        match(comparison);
        return {};
    }
    KeyValue value = evaluate(argument(comparison.args, 0));
    KeyValue bound = evaluate(argument(comparison.args, 1));
    bool is_upper = (name[0] == '<') != is_negated;
    const bool is_strict = (name.back() != '=') != is_negated;
    if (bound.varies()) {
        std::swap(value, bound);
        is_upper = !is_upper;
    }
    if (bound.kind != KeyValue::constant || !value.varies() || value.kind == KeyValue::text)
        return {};
    if (jump_ && (value.is_assumed ||
                  (jump_->is_reference && name == "=" && value.kind == KeyValue::number)))
        return {};

    const Real high = is_strict ? std::ceil(bound.offset) - 1 : std::floor(bound.offset);
    const Real low = is_strict ? std::floor(bound.offset) + 1 : std::ceil(bound.offset);
    CountSpan span;
    if (value.kind == KeyValue::length)
        span = is_upper || name == "=" ? value.fitting(high) : CountSpan{};
    else if (name == "=")
        span = value.between(low, high);
    else
        span = is_upper ? value.between(-unlimited, high) : value.between(low, unlimited);

    if (span.last < position_)
        return jump_ ? Truth{false, span.last} : Truth{false};
    const Real next = std::max(position_ + 1, window_.first);
    return {span.first <= next && next <= span.last, span.last};
}

// A regular expression that counts characters may not allow for more digits.
void ColumnLimits::match(const OpExpr &comparison)
{
    const KeyValue value = first_varying(comparison.args);
    const char *pattern = string_of(argument(comparison.args, 1));
    if (jump_ && value.kind == KeyValue::text && pattern != nullptr &&
        strchr(pattern, '{') != nullptr &&
        is_one_of(builtin_name(comparison.opno, get_opname), {"~", "~*"}))
        end_at(position_, true);
}

// For a type that sets no limit, the result is NULL or lies beyond bigint.
SQL_FUNCTION(type_limit)
{
    const bool exists = SearchSysCacheExists1(TYPEOID, PG_GETARG_DATUM(0));
    const Real limit = exists ? type_limit(PG_GETARG_OID(0), PG_GETARG_INT32(1)) : unlimited;
    if (limit == unlimited)
        PG_RETURN_NULL();
    const char *digits = psprintf(UINT64_FORMAT, static_cast<uint64>(std::min(limit, nines(19))));
    return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), 0, Int32GetDatum(-1));
}

} // namespace snowflake
